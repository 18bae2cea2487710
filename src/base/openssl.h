/* openssl.h - the functions of OpenSSL that lbrctl may call, as members of `openssl`.
 *
 * See base/library.h. OpenSSL's macros work too, as long as the function behind them is listed.
 */
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/library.h"

#define OPENSSL_FUNCTIONS(X) \
	X(ERR_clear_error) \
	X(ERR_peek_error) \
	X(ERR_reason_error_string) \
	X(EVP_Digest) \
	X(EVP_MD_fetch) \
	X(EVP_MD_free) \
	X(OPENSSL_init_ssl) \
	X(SSL_CTX_check_private_key) \
	X(SSL_CTX_ctrl) \
	X(SSL_CTX_free) \
	X(SSL_CTX_get_cert_store) \
	X(SSL_CTX_new) \
	X(SSL_CTX_set_ciphersuites) \
	X(SSL_CTX_set_default_passwd_cb_userdata) \
	X(SSL_CTX_set_default_read_buffer_len) \
	X(SSL_CTX_set_num_tickets) \
	X(SSL_CTX_set_options) \
	X(SSL_CTX_set_session_id_context) \
	X(SSL_CTX_set_verify) \
	X(SSL_CTX_use_PrivateKey_file) \
	X(SSL_CTX_use_certificate_chain_file) \
	X(SSL_SESSION_has_ticket) \
	X(SSL_ctrl) \
	X(SSL_free) \
	X(SSL_get_error) \
	X(SSL_get_session) \
	X(SSL_get_verify_result) \
	X(SSL_has_pending) \
	X(SSL_is_init_finished) \
	X(SSL_new) \
	X(SSL_peek) \
	X(SSL_read) \
	X(SSL_set1_host) \
	X(SSL_set_connect_state) \
	X(SSL_set_fd) \
	X(SSL_set_hostflags) \
	X(SSL_shutdown) \
	X(SSL_write_ex) \
	X(TLS_client_method) \
	X(TLS_server_method) \
	X(X509_STORE_load_file) \
	X(X509_STORE_set_default_paths) \
	X(X509_STORE_set_flags) \
	X(X509_verify_cert_error_string)

extern struct openssl {
	OPENSSL_FUNCTIONS(LIBRARY_POINTER)
} openssl;

/* Must have succeeded before any of them is called. */
int openssl_load(struct diag *diag);
