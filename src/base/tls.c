#include "base/tls.h"

#include "base/openssl.h"

enum {
	READ_AHEAD_BYTES = 128 << 10
};

/* The first error in the thread's queue is the cause, and those after it are its effects. */
static const char *first_reason(void)
{
	unsigned long error = openssl.ERR_peek_error();
	const char *reason = ERR_SYSTEM_ERROR(error) ? strerrordesc_np(ERR_GET_REASON(error))
						     : openssl.ERR_reason_error_string(error);

	return reason ? reason : "unknown TLS error";
}

static int cannot_load(const char *what, const char *path, struct diag *diag)
{
	return diag_fail(diag, -ENOKEY, "cannot load the %s %s: %s", what, path, first_reason());
}

static int load_files(SSL_CTX *context, const struct tls_files *files, struct diag *diag)
{
	const char *key = files->key ? files->key : files->certificate;
	X509_STORE *trust = openssl.SSL_CTX_get_cert_store(context);

	if (key && !openssl.SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM))
		return cannot_load("key", key, diag);
	if (files->certificate &&
	    !openssl.SSL_CTX_use_certificate_chain_file(context, files->certificate))
		return cannot_load("certificate", files->certificate, diag);
	if (key && !openssl.SSL_CTX_check_private_key(context))
		return diag_fail(diag, -ENOKEY, "the key in %s is not the certificate's", key);
	if (files->authorities ? !openssl.X509_STORE_load_file(trust, files->authorities)
			       : !openssl.X509_STORE_set_default_paths(trust))
		return cannot_load("authorities in",
				   files->authorities ? files->authorities : "the system", diag);
	if (files->revocations && (!openssl.X509_STORE_load_file(trust, files->revocations) ||
				   !openssl.X509_STORE_set_flags(trust, X509_V_FLAG_CRL_CHECK)))
		return cannot_load("revocation list", files->revocations, diag);
	return 0;
}

int tls_context_new(const struct tls_files *files, bool is_server, SSL_CTX **out, struct diag *diag)
{
	static const unsigned char session_owner[] = "lbrd";
	SSL_CTX *context;
	int ret = openssl_load(diag);

	if (ret < 0)
		return ret;
	/* Freeing the library's tables at exit would only take time. */
	openssl.OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL);
	context = openssl.SSL_CTX_new(is_server ? openssl.TLS_server_method()
						: openssl.TLS_client_method());
	if (!context)
		return diag_fail(diag, -ENOMEM, "cannot set up TLS: %s", first_reason());
	/* Earlier versions cannot close one direction, which is how a plain stream ends. */
	openssl.SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
	/* The usual three, with the fastest first. */
	openssl.SSL_CTX_set_ciphersuites(
		context,
		"TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
	openssl.SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
				   NULL);
	/* Both protocols mark the end of what counts, so they notice a cut themselves. */
	openssl.SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_TICKET);
	openssl.SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE |
						  SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	openssl.SSL_CTX_set_read_ahead(context, 1);
	openssl.SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD_BYTES);
	/* No session is resumed, so each connection's certificate is checked afresh. The one
	 * ticket only tells the client that it passed. */
	openssl.SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	openssl.SSL_CTX_set_session_id_context(context, session_owner, sizeof(session_owner));
	openssl.SSL_CTX_set_num_tickets(context, 1);
	/* An encrypted key fails, where the default would be to ask at the terminal. */
	openssl.SSL_CTX_set_default_passwd_cb_userdata(context, (void *)"");
	ret = load_files(context, files, diag);
	openssl.ERR_clear_error();
	if (ret < 0)
		openssl.SSL_CTX_free(context);
	else
		*out = context;
	return ret;
}

int tls_explain_failure(const SSL *ssl, struct diag *diag)
{
	long verdict = openssl.SSL_get_verify_result(ssl);
	unsigned long error = openssl.ERR_peek_error();
	const char *reason = first_reason();

	if (verdict != X509_V_OK)
		return diag_fail(diag, -EACCES, "its certificate is not accepted: %s",
				 openssl.X509_verify_cert_error_string(verdict));
	if (!error || ERR_SYSTEM_ERROR(error))
		return diag_fail(diag, -ECONNRESET, "it hung up during the TLS handshake");
	if (ERR_GET_REASON(error) >= SSL_AD_REASON_OFFSET)
		return diag_fail(diag, -EACCES, "it does not accept our certificate: %s", reason);
	return diag_fail(diag, -EACCES, "the TLS handshake failed: %s", reason);
}
