#include "daemon/mailbox.h"

#include "common/base/invariant.h"

_Static_assert(sizeof(struct mail) % 8 == 0, "set-up bytes follow a mail without padding");
_Static_assert(CONFIGURATION_MAX_BYTES <= FABRIC_SETUP_BYTES, "a list fits a mail");

void mailbox_init(struct mailbox *mailbox, void (*notify)(void *context), void *context)
{
    atomic_init(&mailbox->counters.produced, 0);
    atomic_init(&mailbox->counters.consumed, 0);
    mailbox->sender = queue_end(&mailbox->counters, mailbox->bytes, MAILBOX_BYTES);
    mailbox->receiver = mailbox->sender;
    mailbox->notify = notify;
    mailbox->context = context;
}

bool mailbox_post(struct mailbox *mailbox, const struct mail *mail)
{
    assert(mail->length <= FABRIC_SETUP_BYTES);
    uint64_t reserve = mail->kind == MAIL_PARTED ? 0 : MAX_MEMBERS * sizeof *mail;
    if (!queue_has_room(&mailbox->sender, sizeof *mail + align8(mail->length) + reserve))
        return false;
    queue_put(&mailbox->sender, mail, sizeof *mail);
    queue_put(&mailbox->sender, mail->bytes, mail->length);
    queue_publish(&mailbox->sender);
    mailbox->notify(mailbox->context);
    return true;
}

bool mailbox_post_configuration(struct mailbox *mailbox, struct mail mail,
                                const struct configuration *configuration)
{
    uint8_t bytes[CONFIGURATION_MAX_BYTES];
    mail.length = configuration_encode(configuration, bytes);
    mail.bytes = bytes;
    return mailbox_post(mailbox, &mail);
}

void mail_configuration(const struct mail *mail, struct configuration *configuration)
{
    bool decoded = configuration_decode(configuration, mail->bytes, mail->length);
    assert(decoded);
}

bool mailbox_take(struct mailbox *mailbox, struct mail *mail)
{
    struct queue *queue = &mailbox->receiver;
    if (!mailbox_has_mail(mailbox))
        return false;
    ring_read(&queue->ring, queue->position, mail, sizeof *mail);
    ring_read(&queue->ring, queue->position + sizeof *mail, mailbox->taken, mail->length);
    mail->bytes = mailbox->taken;
    queue->position += sizeof *mail + align8(mail->length);
    queue_release(queue);
    return true;
}
