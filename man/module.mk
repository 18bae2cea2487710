dist_man_MANS =
dist_man_MANS += %D%/lbrd.8 %D%/lbrd.conf.5 %D%/lbrd-protocol.7
dist_man_MANS += %D%/lbrd-collect.8
dist_man_MANS += %D%/lbrctl.1 %D%/lbrd-http.7
