// Runs one compiled model on AArch64 Linux, with no C library. It supplies the
// functions of include/qkit/Runtime/Abi.h, for one thread and valid inputs.
//
// Standard input holds a Header, the extents, the size of each buffer, the
// weights and the inputs. The results go to standard output.

#include <stdint.h>

enum { kRead = 63, kWrite = 64, kExit = 93, kMap = 222, kProtect = 226 };
enum { kBadTransfer = 2, kFault = 3 };
enum { kAlignment = 64, kOverreadBytes = 1024, kLargestPage = 1 << 16 };

typedef struct {
  int64_t weightBytes, workspaceBytes, threadBytes, inputs, results;
} Header;

typedef struct {
  int64_t fault;
  int64_t *threadMemory;
} Context;

typedef struct {
  const void *segments;
  int64_t segmentSize, areOffsets, hasEnd, bags, indices, weights;
} BagList;

typedef void Kernel(void *const *arguments, int64_t task, void *memory);

int32_t qkit_main(Context *context, const void *weights, void *workspace,
                  void *const *buffers, const int64_t *extents);

static int64_t callSystem(int64_t number, int64_t a, int64_t b, int64_t c,
                          int64_t d) {
  register int64_t x8 __asm__("x8") = number, x0 __asm__("x0") = a,
                      x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                      x3 __asm__("x3") = d, x4 __asm__("x4") = -1,
                      x5 __asm__("x5") = 0;
  __asm__ volatile("svc 0"
                   : "+r"(x0)
                   : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                   : "memory");
  return x0;
}

static void stop(int64_t status) { callSystem(kExit, status, 0, 0, 0); }

static int64_t roundUp(int64_t size, int64_t unit) {
  return (size + unit - 1) / unit * unit;
}

/// Returns memory that is not zero, and is followed by a page that faults.
static void *allocate(int64_t bytes) {
  enum { kReadWrite = 3, kPrivateAnonymous = 0x22 };
  int64_t size = roundUp(bytes, kLargestPage);
  int64_t end = size + callSystem(kMap, 0, size + kLargestPage, kReadWrite,
                                  kPrivateAnonymous);
  callSystem(kProtect, end, kLargestPage, 0, 0);
  volatile uint8_t *memory = (uint8_t *)(end - bytes);
  for (int64_t i = 0; i < bytes; ++i)
    memory[i] = 0xA5;
  return (void *)memory;
}

static void *allocateAligned(int64_t bytes) {
  return allocate(roundUp(bytes, kAlignment));
}

static void *transfer(int64_t call, void *memory, int64_t bytes) {
  for (int64_t done = 0, count; done < bytes; done += count) {
    count = callSystem(call, call == kWrite, (int64_t)memory + done,
                       bytes - done, 0);
    if (count <= 0)
      stop(kBadTransfer);
  }
  return memory;
}

static void *receive(int64_t bytes) {
  return transfer(kRead, allocate(bytes), bytes);
}

void qkitLaunch(Context *context, int64_t step, Kernel *kernel,
                void *const *arguments, int64_t taskCount) {
  context->threadMemory[0] = 0;
  for (int64_t task = 0; task < taskCount; ++task)
    kernel(arguments, task, context->threadMemory);
}

void qkitReport(void) { stop(kFault); }

const int64_t *qkitLocateBags(Context *context, int64_t step,
                              const BagList *list) {
  if (list->areOffsets || list->segmentSize != sizeof(int32_t))
    stop(kFault);
  const int32_t *lengths = list->segments;
  int64_t *boundaries = allocate((list->bags + 1) * sizeof(int64_t));
  boundaries[0] = 0;
  for (int64_t bag = 0; bag < list->bags; ++bag)
    boundaries[bag + 1] = boundaries[bag] + lengths[bag];
  return boundaries;
}

void _start(void) {
  const Header *header = receive(sizeof(Header));
  int64_t count = header->inputs + header->results;
  const int64_t *extents = receive((1 + header->inputs) * sizeof(int64_t));
  const int64_t *sizes = receive(count * sizeof(int64_t));
  void *weights = transfer(kRead, allocateAligned(header->weightBytes),
                           header->weightBytes);
  void **buffers = allocate(count * sizeof(void *));
  for (int64_t i = 0; i < count; ++i)
    buffers[i] = i < header->inputs ? receive(sizes[i]) : allocate(sizes[i]);

  Context context = {0, allocateAligned(header->threadBytes + kOverreadBytes)};
  if (qkit_main(&context, weights, allocateAligned(header->workspaceBytes),
                buffers, extents))
    stop(kFault);
  for (int64_t i = header->inputs; i < count; ++i)
    transfer(kWrite, buffers[i], sizes[i]);
  stop(0);
}
