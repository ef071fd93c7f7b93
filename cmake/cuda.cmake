# Builds src/device/cuda/ as the library spillway::cuda. nvcc gets only the kernels.
set(cuda_absent ${PROJECT_SOURCE_DIR}/src/device/cuda/absent.cpp)
file(GLOB_RECURSE cuda_kernel_sources CONFIGURE_DEPENDS src/device/cuda/*.cu)
file(GLOB_RECURSE cuda_runtime_sources CONFIGURE_DEPENDS src/device/cuda/*.cpp)
list(REMOVE_ITEM cuda_runtime_sources ${cuda_absent})

set(with_cuda OFF)
if(SPILLWAY_CUDA AND NOT SPILLWAY_SANITIZE)
  if(SPILLWAY_CUDA STREQUAL "AUTO")
    find_package(CUDAToolkit 13 QUIET)
  else()
    find_package(CUDAToolkit 13 REQUIRED)
  endif()
  set(with_cuda ${CUDAToolkit_FOUND})
endif()

if(with_cuda)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  set(CMAKE_CUDA_ARCHITECTURES ${SPILLWAY_CUDA_ARCHITECTURES})
  set(CMAKE_CUDA_STANDARD 20)
  enable_language(CUDA)

  # Kernels call the constexpr functions of formats/ and Rows.
  set(nvcc_options --expt-relaxed-constexpr)
  if(SPILLWAY_WERROR)
    list(APPEND nvcc_options --Werror=all-warnings
         -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
  endif()

  add_library(spillway_cuda STATIC ${cuda_runtime_sources} ${cuda_kernel_sources})
  target_compile_options(spillway_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
  # The static runtime looks for a driver only when it is first called.
  target_link_libraries(spillway_cuda PRIVATE CUDA::cudart_static)
  # Tools read these sources through the stand-in's commands.
  set_target_properties(spillway_cuda PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
else()
  add_library(spillway_cuda STATIC ${cuda_absent})
endif()
add_library(spillway::cuda ALIAS spillway_cuda)
target_link_libraries(spillway_cuda PUBLIC spillway::device)
