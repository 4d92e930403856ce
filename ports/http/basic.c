#include "ports/http/basic.h"

#include <sodium.h>
#include <string.h>
#include <strings.h>

#define SCHEME "Basic"
#define SPACE " \t"

enum basic_result basic_parse(const char *value, struct basic_pair *pair)
{
    if (value == NULL || strcspn(value, SPACE) != strlen(SCHEME) ||
        strncasecmp(value, SCHEME, strlen(SCHEME)) != 0)
        return BASIC_ABSENT;
    const char *coded = value + strlen(SCHEME);
    if (sodium_base642bin((unsigned char *)pair->text, sizeof pair->text, coded, strlen(coded),
                          SPACE, &pair->length, NULL, sodium_base64_VARIANT_ORIGINAL) != 0)
        return BASIC_MALFORMED;
    const char *colon = memchr(pair->text, ':', pair->length);
    if (colon == NULL)
        return BASIC_MALFORMED;
    pair->name_length = (size_t)(colon - pair->text);
    return BASIC_FOUND;
}
