#pragma once

#include <dlfcn.h>

// The tests replace this file, so that the stand-in answers for NVML too.
namespace spillway::cuda {

// Null if the library is absent, as it is in some containers. It stays loaded.
inline void* find_in_nvml(const char* function) {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  return library ? dlsym(library, function) : nullptr;
}

}  // namespace spillway::cuda
