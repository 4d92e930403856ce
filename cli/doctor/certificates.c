#include "net/certificates.h"

#include <time.h>

#include "cli/doctor/checks.h"

#define WARNING_SECONDS ((int64_t)14 * 24 * 60 * 60)
#define RENEWAL "replace the files, and send batond a SIGHUP"

void check_certificates(const struct doctor *doctor)
{
    struct topic topic = {"tls", NO_MEMBER};
    const char *path = doctor->config.tls.cert;
    struct certificates certificates;
    struct error words;
    if (path[0] == '\0')
        return;
    if (certificates_load(&certificates, &doctor->config, &words) != 0)
        finding_failure(topic,
                        "name PEM files that batond's user may read: a certificate with its chain "
                        "behind it, and its key, closed to other users",
                        "%s", words.text);
    else if (!certificates_are_current(&certificates, &words))
        finding_failure(topic, "check this host's clock, or " RENEWAL, "the certificate in %s %s",
                        path, words.text);
    else if (certificates.expiry_s - time(NULL) < WARNING_SECONDS)
        finding_warning(topic, RENEWAL, "the certificate in %s soon %s", path, words.text);
    else
        finding_ok(topic, "the certificate in %s matches its key, and %s", path, words.text);
    certificates_free(&certificates);
}
