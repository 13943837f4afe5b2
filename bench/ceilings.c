// The two rates that bound a language model on this CPU.

#include <immintrin.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__AVX512VNNI__)
typedef __m512i vector;
#define DOT(sums, a, b) _mm512_dpbusd_epi32(sums, a, b)
#elif defined(__AVXVNNI__)
typedef __m256i vector;
#define DOT(sums, a, b) _mm256_dpbusd_avx_epi32(sums, a, b)
#else
typedef __m256i vector;
#define DOT(sums, a, b)                                                        \
  _mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_maddubs_epi16(a, b),         \
                                           _mm256_set1_epi16(1)))
#endif

enum { SUMS = 12, STREAMS = 4, AHEAD = 2048 };

// Runs the plain int8 loop on registers alone, and returns its multiplies.
int64_t multiply(int64_t turns) {
  vector sums[SUMS] = {0}, bytes = {1}, weights = {2};
  for (int64_t turn = 0; turn < turns; ++turn) {
#pragma GCC unroll 12
    for (int i = 0; i < SUMS; ++i) {
      __asm__ volatile("" : "+x"(bytes));
      sums[i] = DOT(sums[i], bytes, weights);
      __asm__ volatile("" : "+x"(sums[i]));
    }
  }
  return turns * SUMS * (int64_t)sizeof(vector);
}

// Reads one word of each line, in a few streams.
uint64_t read_all(const uint64_t *words, size_t count) {
  uint64_t sum = 0;
  size_t part = count / STREAMS;
  for (size_t i = 0; i < part; i += 8) {
    for (size_t stream = 0; stream < STREAMS; ++stream) {
      const uint64_t *word = words + stream * part + i;
      __builtin_prefetch((const char *)word + AHEAD);
      sum += *word;
    }
  }
  return sum;
}
