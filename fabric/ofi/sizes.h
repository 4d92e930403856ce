/* The depth of every queue. */
#ifndef BATON_FABRIC_OFI_SIZES_H
#define BATON_FABRIC_OFI_SIZES_H

#include "common/base/bounds.h"
#include "common/wire/remote.h"

/* Messages that may be on their way to a peer; as many again may wait there for its process. */
#define OFI_MESSAGE_WINDOW 32

/* Writes with no token leave room for all those with one, as the contract promises. */
#define OFI_SILENT_WRITES 64
#define OFI_WRITE_QUEUE (OFI_SILENT_WRITES + MAX_WRITES_IN_FLIGHT * MAX_WRITE_PIECES)

/* When connections fail, everything posted on them completes at once. */
#define OFI_COMPLETIONS ((MAX_MEMBERS - 1) * (2 * OFI_MESSAGE_WINDOW + 1 + OFI_WRITE_QUEUE))

#endif
