#pragma once

#include <cuda_runtime.h>

#include <bit>
#include <cstring>
#include <tuple>
#include <type_traits>

// Takes the place of the file of this name under src/.
namespace spillway::standin {

// Copies a launch's arguments, and returns the call.
using Binder = std::function<void()> (*)(void* kernel, void* const* arguments);

void register_kernel(const void* kernel, Binder binder);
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

template <typename T>
T read_argument(const void* from) {
  std::array<std::byte, sizeof(T)> bytes;
  std::memcpy(bytes.data(), from, bytes.size());
  const auto argument = std::bit_cast<T>(bytes);
  check_argument(argument);
  return argument;
}

template <typename... Parameters>
std::function<void()> bind(void* kernel, [[maybe_unused]] void* const* arguments) {
  static_assert(argument_bytes<Parameters...>() <= 4096);
  const auto function = reinterpret_cast<void (*)(Parameters...)>(kernel);
  return
      [function, copies = std::tuple<Parameters...>{read_argument<Parameters>(*arguments++)...}] {
        std::apply(function, copies);
      };
}

}  // namespace spillway::standin

namespace spillway::cuda {

template <typename... Parameters>
void* handle_of(void (*kernel)(Parameters...)) {
  void* handle = reinterpret_cast<void*>(kernel);
  standin::register_kernel(handle, standin::bind<Parameters...>);
  return handle;
}

}  // namespace spillway::cuda
