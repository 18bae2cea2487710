# Built with the tests, so that it cannot rot.
check_PROGRAMS += %D%/ingest
