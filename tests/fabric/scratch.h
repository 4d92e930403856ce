/* Folders on tmpfs for test cases, and counting what a process holds. */
#ifndef BATON_TESTS_FABRIC_SCRATCH_H
#define BATON_TESTS_FABRIC_SCRATCH_H

#include <check.h>
#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* Runs the suite, and removes its folders however the cases ended. Gives the exit status. */
int scratch_run(Suite *suite);

/* A checked fixture: gives the case an empty folder. */
void scratch_begin(void);
void scratch_end(void);
const char *scratch_folder(void);
void join_path(char path[PATH_MAX], const char *parent, const char *name);

int count_entries(const char *path);
ino_t inode_of(const char *path);

/* Lines of /proc/self/maps that contain both texts. */
int count_mappings(const char *text, const char *more_text);

/* Page faults of the calling thread. They mean nothing under a sanitizer, which adds its own. */
long count_faults(void);
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED false
#endif

/* Makes larger files impossible for this process, as a full tmpfs would. */
void limit_file_size(off_t bytes);

#endif
