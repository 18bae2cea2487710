# Units that name an installed path are made from NAME.in.
services = %D%/lbrd.service %D%/lbrd-collect.service

systemdunit_DATA = $(services)
dist_systemdunit_DATA = %D%/lbrd-admin.socket %D%/lbrd-ingest.socket %D%/lbrd-query.socket
dist_systemdunit_DATA += %D%/lbrd-collect.timer
dist_sbin_SCRIPTS = %D%/lbrd-collect
dist_sysusers_DATA = %D%/sysusers.d/lbrd.conf
EXTRA_DIST += $(services:=.in)
CLEANFILES += $(services)

$(services): Makefile
SUFFIXES = .service.in .service
.service.in.service:
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|@bindir[@]|$(bindir)|g' \
		-e 's|@sbindir[@]|$(sbindir)|g' -e 's|@sysconfdir[@]|$(sysconfdir)|g' $< >$@
