/* Kernels in the calling convention of TVM's compiler, from which the tests make artifacts. Like
 * TVM's own, they reach the runtime only through pointer variables, and check their arguments. */
#include <dlpack/dlpack.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>

typedef union {
  int64_t integer;
  void* handle;
  const char* text;
} Value;

typedef struct {
  void* sync_handle;
  int32_t task_count;
} Group;

void (*__TVMAPISetLastError)(const char*);
void* (*__TVMBackendAllocWorkspace)(int, int, uint64_t, int, int);
int (*__TVMBackendFreeWorkspace)(int, int, void*);
int (*__TVMBackendParallelLaunch)(int (*)(int, Group*, void*), void*, int);
int (*__TVMBackendGetFuncFromEnv)(void*, const char*, void**);
int (*__TVMFuncCall)(void*, Value*, int*, int, Value*, int*);
void* __tvm_module_ctx;

#ifdef EXTRA_SYMBOL
char EXTRA_SYMBOL[8];
#endif

#define KERNEL(name) \
  int name(Value* arguments, int* codes, int count, Value* result, int* result_code, void* resource)
#define TENSOR(index) ((DLTensor*)arguments[index].handle)
#define FLOATS(index) ((float*)TENSOR(index)->data)
#define EXPECT(condition)                             \
  if (!(condition)) {                                 \
    __TVMAPISetLastError("Assert fail: " #condition); \
    return -1;                                        \
  }
#define EXPECT_TENSORS(expected)                                       \
  EXPECT(count == (expected) && resource == NULL);                     \
  for (int i = 0; i < count; ++i) {                                    \
    EXPECT(codes[i] == 7 && TENSOR(i)->device.device_type == kDLCPU);  \
    EXPECT(TENSOR(i)->strides == NULL && TENSOR(i)->byte_offset == 0); \
    EXPECT((uintptr_t)TENSOR(i)->data % 128 == 0);                     \
  }

/* Averages squares of 32 pixels, in a picture with its channels last. */
static int pool_rows(int task, Group* group, void* data) {
  const Value* arguments = data;
  const int64_t* in = TENSOR(0)->shape;
  const int64_t* out = TENSOR(1)->shape;
  for (int64_t row = task; row < out[1]; row += group->task_count) {
    for (int64_t at = 0; at < out[2] * in[3]; ++at) {
      float sum = 0;
      for (int64_t pixel = 0; pixel < 32 * 32; ++pixel) {
        const int64_t column = at / in[3] * 32 + pixel % 32;
        sum += FLOATS(0)[((row * 32 + pixel / 32) * in[2] + column) * in[3] + at % in[3]];
      }
      FLOATS(1)[row * out[2] * in[3] + at] = sum / (32 * 32);
    }
  }
  return 0;
}

KERNEL(pool) {
  EXPECT_TENSORS(2);
  EXPECT(TENSOR(0)->ndim == 4 && TENSOR(0)->dtype.code == kDLFloat);
  return __TVMBackendParallelLaunch(pool_rows, arguments, 0);
}

static int dense_columns(int task, Group* group, void* data) {
  const Value* arguments = data;
  const int64_t depth = TENSOR(0)->shape[1];
  float* terms = __TVMBackendAllocWorkspace(1, 0, depth * sizeof(float), kDLFloat, 32);
  EXPECT(terms != NULL && (uintptr_t)terms % 128 == 0);
  for (int64_t column = task; column < TENSOR(2)->shape[1]; column += group->task_count) {
    for (int64_t k = 0; k < depth; ++k) {
      terms[k] = FLOATS(0)[k] * FLOATS(1)[column * depth + k];
    }
    FLOATS(2)[column] = 0;
    for (int64_t k = 0; k < depth; ++k) {
      FLOATS(2)[column] += terms[k];
    }
  }
  return __TVMBackendFreeWorkspace(1, 0, terms);
}

KERNEL(dense) {
  EXPECT_TENSORS(3);
  EXPECT(TENSOR(0)->ndim == 2);
  return __TVMBackendParallelLaunch(dense_columns, arguments, 5);
}

KERNEL(add) {
  EXPECT_TENSORS(3);
  EXPECT(TENSOR(0)->ndim == 1 && TENSOR(2)->ndim == 1);
  for (int64_t i = 0; i < TENSOR(2)->shape[0]; ++i) {
    FLOATS(2)[i] = FLOATS(0)[i] + FLOATS(1)[i];
  }
  return 0;
}

KERNEL(argmax_and_softmax) {
  EXPECT_TENSORS(3);
  EXPECT(TENSOR(1)->dtype.code == kDLInt && TENSOR(1)->dtype.bits == 32);
  const int64_t size = TENSOR(0)->shape[1];
  int32_t best = 0;
  for (int32_t i = 0; i < size; ++i) {
    best = FLOATS(0)[i] > FLOATS(0)[best] ? i : best;
  }
  float sum = 0;
  for (int64_t i = 0; i < size; ++i) {
    sum += FLOATS(2)[i] = expf(FLOATS(0)[i] - FLOATS(0)[best]);
  }
  for (int64_t i = 0; i < size; ++i) {
    FLOATS(2)[i] /= sum;
  }
  *(int32_t*)TENSOR(1)->data = best;
  return 0;
}

static int fail_in_last(int task, Group* group, void* data) {
  EXPECT(task + 1 < group->task_count);
  return 0;
}

KERNEL(failing) { return __TVMBackendParallelLaunch(fail_in_last, NULL, 4); }

/* Passes the kernel's tensors to a function of the runtime, and after them `extra`. */
static int call_outside(const char* name, Value* arguments, int count, const Value* extra,
                        const char* kinds) {
  void* function = NULL;
  if (__TVMBackendGetFuncFromEnv(__tvm_module_ctx, name, &function) != 0) {
    return -1;
  }
  Value values[9];
  int codes[9];
  int size = 0;
  for (; size < count; ++size) {
    values[size] = arguments[size];
    codes[size] = 7;
  }
  for (; *kinds != 0; ++size) {
    values[size] = *extra++;
    codes[size] = *kinds++ == 's' ? 11 : 0;
  }
  return __TVMFuncCall(function, values, codes, size, &values[size], &codes[size]);
}

static const Value kDescendingColumns[] = {{.integer = -2}, {.integer = 0}};
static const Value kAscendingRows[] = {{.integer = 1}, {.integer = 1}};
static const Value kTopTwo[] = {{.integer = 2}, {.integer = -1}, {.text = "both"}, {.integer = 0}};

KERNEL(argsort) {
  return call_outside("tvm.contrib.sort.argsort", arguments, count, kDescendingColumns, "ii");
}
KERNEL(sort) {
  return call_outside("tvm.contrib.sort.sort", arguments, count, kAscendingRows, "ii");
}
KERNEL(argsort_nms) {
  return call_outside("tvm.contrib.sort.argsort_nms", arguments, count, kAscendingRows, "ii");
}
KERNEL(topk) { return call_outside("tvm.contrib.sort.topk", arguments, count, kTopTwo, "iisi"); }
KERNEL(vendor) { return call_outside("tvm.contrib.cblas.matmul", arguments, count, NULL, ""); }

#ifdef WITH_BARRIER
int (*__TVMBackendParallelBarrier)(int, Group*);

/* Each task reads, after the barrier, what another wrote before it. */
static int reverse_one(int task, Group* group, void* data) {
  const Value* arguments = data;
  FLOATS(1)[task] = 2 * FLOATS(0)[task];
  __TVMBackendParallelBarrier(task, group);
  FLOATS(2)[task] = FLOATS(1)[group->task_count - 1 - task];
  return 0;
}

KERNEL(reverse) { return __TVMBackendParallelLaunch(reverse_one, arguments, TENSOR(0)->shape[0]); }
#endif
