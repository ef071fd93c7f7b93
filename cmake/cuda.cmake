# Builds src/device/cuda/ as the library spillway::cuda. nvcc gets only the kernels.
set(cuda_absent ${PROJECT_SOURCE_DIR}/src/device/cuda/absent.cpp)
file(GLOB_RECURSE cuda_kernel_sources CONFIGURE_DEPENDS src/device/cuda/*.cu)
file(GLOB_RECURSE cuda_runtime_sources CONFIGURE_DEPENDS src/device/cuda/*.cpp)
list(REMOVE_ITEM cuda_runtime_sources ${cuda_absent})

# scripts/build names an nvcc, or sets this empty for none.
if(NOT DEFINED SPILLWAY_NVCC)
  find_package(CUDAToolkit 13 QUIET)
  if(CUDAToolkit_FOUND)
    set(SPILLWAY_NVCC ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
endif()

if(SPILLWAY_CUDA AND SPILLWAY_NVCC AND NOT SPILLWAY_SANITIZE)
  set(CMAKE_CUDA_COMPILER ${SPILLWAY_NVCC})
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  set(CMAKE_CUDA_ARCHITECTURES ${SPILLWAY_CUDA_ARCHITECTURES})
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)  # it looks for a driver only when it is first called
  enable_language(CUDA)

  # Kernels call the constexpr functions of formats/ and Rows.
  set(nvcc_options --expt-relaxed-constexpr)
  list(APPEND nvcc_options --compress-mode=size)  # or the code for all cards is half the program
  if(SPILLWAY_WERROR)
    list(APPEND nvcc_options --Werror=all-warnings
         -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
  endif()

  add_library(spillway_cuda STATIC ${cuda_runtime_sources} ${cuda_kernel_sources})
  target_compile_options(spillway_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
  target_include_directories(spillway_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_link_libraries(spillway_cuda PRIVATE PkgConfig::xxhash ${CMAKE_DL_LIBS})
  # Tools read these sources through the stand-in's commands.
  set_target_properties(spillway_cuda PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
elseif(SPILLWAY_CUDA STREQUAL "ON" AND NOT SPILLWAY_SANITIZE)
  message(FATAL_ERROR "SPILLWAY_CUDA is ON, and the nvcc of CUDA 13 was not found")
else()
  add_library(spillway_cuda STATIC ${cuda_absent})
endif()
add_library(spillway::cuda ALIAS spillway_cuda)
target_link_libraries(spillway_cuda PUBLIC spillway::device)
