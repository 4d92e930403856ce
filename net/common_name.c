#include "net/common_name.h"

#include <openssl/err.h>
#include <openssl/x509.h>
#include <string.h>

struct common_name common_name_of(const X509_NAME *subject)
{
    struct common_name name = {""};
    int at = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (at < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, at) >= 0)
        return name;
    unsigned char *text = NULL;
    int length =
        ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at)));
    if (length < 0)
        ERR_clear_error();
    else if (user_name_is_valid((const char *)text, (size_t)length))
        memcpy(name.text, text, (size_t)length);
    OPENSSL_free(text);
    return name;
}
