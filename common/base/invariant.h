/* assert() that stays on in release builds. It is for Baton's own bugs, never for input. */
#ifndef BATON_COMMON_BASE_INVARIANT_H
#define BATON_COMMON_BASE_INVARIANT_H

#undef NDEBUG
#include <assert.h>

#endif
