# Installed in $(sysconfdir)/lbrd. A file there is the operator's: it is never replaced, and is
# removed only if it is unchanged.
configurations =
configurations += %D%/lbrd.conf %D%/collect.conf

EXTRA_DIST += $(configurations)

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(sysconfdir)/lbrd'
	for file in $(configurations); do \
		to="$(DESTDIR)$(sysconfdir)/lbrd/$${file##*/}"; \
		test -e "$$to" || $(INSTALL_DATA) "$(srcdir)/$$file" "$$to" || exit; \
	done

uninstall-local:
	for file in $(configurations); do \
		to="$(DESTDIR)$(sysconfdir)/lbrd/$${file##*/}"; \
		if cmp -s "$(srcdir)/$$file" "$$to"; then rm "$$to"; fi; \
	done

# bash-completion loads a command's completion by the command's name.
completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = %D%/completion/lbrctl

dist_pkgdata_DATA = %D%/alerts.yml
