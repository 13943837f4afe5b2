//===- Linux.h - What the core needs of the C library ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_CORE_LINUX_H
#define QKIT_RUNTIME_CORE_LINUX_H

// The core is compiled into every library that `qkit-compile` writes, for any
// architecture, on a machine that has only its own headers. So it includes none
// but the compiler's, and declares these as they are on all of 64-bit Linux.

#include <stddef.h>
#include <stdint.h>

namespace qkit {

struct TimeSpec {
  long seconds, nanoseconds;
};

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void *calloc(size_t count, size_t size);
int posix_memalign(void **memory, size_t alignment, size_t size);
void free(void *memory);

void *fopen(const char *path, const char *mode);
char *fgets(char *line, int size, void *file);
int fclose(void *file);
int snprintf(char *text, size_t size, const char *format, ...);
long strtol(const char *text, char **end, int base);
int strcmp(const char *lhs, const char *rhs);
char *strrchr(const char *text, int character);
char *strsep(char **text, const char *separators);

int pthread_create(uintptr_t *thread, const void *attributes,
                   void *(*start)(void *), void *argument);
int pthread_join(uintptr_t thread, void **result);
int sched_yield();
int sched_getaffinity(int process, size_t size, void *mask);
int getpid();
char *getenv(const char *name);

void *dlopen(const char *path, int flags);
void *dlsym(void *library, const char *symbol);
char *dlerror();

int clock_gettime(int clock, TimeSpec *time);
int fegetenv(void *environment);
int fesetenv(intptr_t environment);
unsigned long getauxval(unsigned long type);
long syscall(long number, ...);
}
// NOLINTEND(readability-identifier-naming)

inline double readSeconds() {
  constexpr int kMonotonic = 1;
  TimeSpec time = {};
  clock_gettime(kMonotonic, &time);
  return static_cast<double>(time.seconds) +
         1e-9 * static_cast<double>(time.nanoseconds);
}

/// Returns memory for `free`, or null.
inline void *allocateAligned(size_t size, size_t alignment) {
  void *memory = nullptr;
  return posix_memalign(&memory, alignment, size) == 0 ? memory : nullptr;
}

#if defined(__x86_64__)
inline constexpr long kFutex = 202;
#else
inline constexpr long kFutex = 98;
#endif

/// Sleeps until `wakeAll(word)`, unless `*word` is no longer `seen`.
inline void sleepOn(const void *word, uint32_t seen) {
  constexpr long kWait = 128;
  syscall(kFutex, word, kWait, long{seen}, nullptr);
}

inline void wakeAll(const void *word) {
  constexpr long kWake = 129;
  syscall(kFutex, word, kWake, long{INT32_MAX});
}

} // namespace qkit

#endif // QKIT_RUNTIME_CORE_LINUX_H
