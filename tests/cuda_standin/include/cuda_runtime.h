#pragma once

#include <intrinsics.h>
#include <vector_types.h>

#include <cstddef>
#include <type_traits>

#include "cuda_standin/grid.h"

// The part of CUDA's runtime API that Spillway uses.
namespace spillway::standin {
struct Stream;
struct Event;
}  // namespace spillway::standin

// NOLINTBEGIN(readability-identifier-naming, modernize-avoid-c-arrays, performance-enum-size)
inline constexpr int CUDART_VERSION = 13000;

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInvalidConfiguration,
  cudaErrorInsufficientDriver,
  cudaErrorNoDevice,
  cudaErrorInvalidDevice,
  cudaErrorInvalidResourceHandle,
  cudaErrorNotReady,
  cudaErrorHostMemoryAlreadyRegistered,
  cudaErrorHostMemoryNotRegistered,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaMemoryType { cudaMemoryTypeUnregistered, cudaMemoryTypeHost, cudaMemoryTypeDevice };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };

inline constexpr unsigned cudaStreamNonBlocking = 1;
inline constexpr unsigned cudaEventDefault = 0;
inline constexpr unsigned cudaEventDisableTiming = 2;
inline constexpr unsigned cudaHostRegisterDefault = 0;

using cudaStream_t = spillway::standin::Stream*;
using cudaEvent_t = spillway::standin::Event*;

struct cudaDeviceProp {
  char name[256];
  struct {
    char bytes[16];
  } uuid;
  size_t totalGlobalMem;
  int major;
  int minor;
  int multiProcessorCount;
};

struct cudaPointerAttributes {
  cudaMemoryType type;
  void* devicePointer;
};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetLastError();

cudaError_t cudaDriverGetVersion(int* version);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int card);
cudaError_t cudaSetDevice(int card);
cudaError_t cudaDeviceSynchronize();

cudaError_t cudaMemGetInfo(size_t* free, size_t* total);
cudaError_t cudaMalloc(void** data, size_t bytes);
cudaError_t cudaFree(void* data);
cudaError_t cudaHostRegister(void* data, size_t bytes, unsigned flags);
cudaError_t cudaHostUnregister(void* data);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* data);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event);

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventQuery(cudaEvent_t event);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t first, cudaEvent_t second);

namespace spillway::standin {

cudaError_t allow_shared_bytes(const void* kernel, int bytes);
cudaError_t queue_launch(const void* kernel, Launch launch, cudaStream_t stream);
void check_pointer_argument(const void* pointer);

// Finds the host's pointers where they are easy to see: alone, or as the `data` of a view.
template <typename T>
void check_argument(const T& argument) {
  if constexpr (std::is_pointer_v<T>) {
    check_pointer_argument(argument);
  } else if constexpr (requires { requires std::is_pointer_v<decltype(T::data)>; }) {
    check_pointer_argument(argument.data);
  }
}

template <typename... Parameters>
constexpr size_t argument_bytes() {
  size_t end = 0;
  ((end += -end % alignof(Parameters) + sizeof(Parameters)), ...);
  return end;
}

}  // namespace spillway::standin

template <typename Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute /*attribute*/, int bytes) {
  return spillway::standin::allow_shared_bytes(reinterpret_cast<const void*>(kernel), bytes);
}

template <typename... Parameters>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const std::type_identity_t<Parameters>&... arguments) {
  namespace standin = spillway::standin;
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  static_assert(standin::argument_bytes<Parameters...>() <= 4096);
  (standin::check_argument(arguments), ...);
  return standin::queue_launch(
      reinterpret_cast<const void*>(kernel),
      {config->gridDim, config->blockDim, config->dynamicSmemBytes, [=] { kernel(arguments...); }},
      config->stream);
}
// NOLINTEND(readability-identifier-naming, modernize-avoid-c-arrays, performance-enum-size)
