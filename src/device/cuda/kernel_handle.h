#pragma once

// The tests replace this file, since only CUDA can call a kernel by its address alone.
namespace spillway::cuda {

template <typename... Parameters>
void* handle_of(void (*kernel)(Parameters...)) {
  return reinterpret_cast<void*>(kernel);
}

}  // namespace spillway::cuda
