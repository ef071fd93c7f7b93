find_package(GTest REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC spillway::formats GTest::gmock)

add_subdirectory(cuda_standin)
add_executable(spillway_standin ../src/main.cpp)
target_link_libraries(spillway_standin PRIVATE spillway::cli spillway::cuda_standin)
set_target_properties(spillway_standin PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# Tests that are linked twice: with the stand-in, and with CUDA itself for a real GPU.
set(device_on_any_gpu accelerator agreement batches cuda expert_table matrices rounding rows
    sequences sparse_attention streams)
set(engine_on_any_gpu on_gpu)
add_library(needs_gpu OBJECT support/gpu/needs_gpu.cpp)  # skips them where there is none
target_link_libraries(needs_gpu PUBLIC test_support)
function(gpu_test layer)
  add_library(${layer}_on_any_gpu OBJECT ${ARGN})
  target_link_libraries(${layer}_on_any_gpu PUBLIC spillway::${layer} test_support)
  target_link_libraries(${layer}_test PRIVATE ${layer}_on_any_gpu)
  if(NOT SPILLWAY_SANITIZE)
    add_executable(${layer}_gpu_test)
    target_link_libraries(${layer}_gpu_test PRIVATE ${layer}_on_any_gpu spillway::cuda needs_gpu
                          GTest::gmock_main)
    add_test(NAME ${layer}_gpu COMMAND ${layer}_gpu_test)
    set_tests_properties(${layer}_gpu PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endfunction()

# Each layer's tests link only that layer, so a call to a layer above it fails to link.
foreach(layer base formats text checkpoint device state experts models engine chat pack api server
              bench cli)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*_test.cpp)
  list(TRANSFORM ${layer}_on_any_gpu REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/${layer}/\\0_test.cpp"
       OUTPUT_VARIABLE on_any_gpu)
  list(REMOVE_ITEM sources ${on_any_gpu})
  if(sources)
    add_executable(${layer}_test ${sources})
    target_link_libraries(${layer}_test PRIVATE spillway::${layer} test_support GTest::gmock_main)
    if(layer MATCHES "device|state|experts|models|engine|bench|cli")
      target_link_libraries(${layer}_test PRIVATE spillway::cuda_standin)
    endif()
    add_test(NAME ${layer} COMMAND ${layer}_test)
  endif()
  if(on_any_gpu)
    gpu_test(${layer} ${on_any_gpu})
  endif()

  # A probe is a small program through which pytest compares a layer with a Python reference.
  file(GLOB probes CONFIGURE_DEPENDS ${layer}/*_probe.cpp)
  foreach(probe ${probes})
    cmake_path(GET probe STEM name)
    add_executable(${name} ${probe})
    target_link_libraries(${name} PRIVATE spillway::${layer})
  endforeach()
endforeach()

target_include_directories(draft_probe PRIVATE .)
target_link_libraries(draft_probe PRIVATE spillway::cuda_standin)

add_executable(absent_test absent_test.cpp ${cuda_absent} ${hub_absent} ${transport_absent}
               ../src/checkpoint/hub/model_id.cpp)
target_link_libraries(absent_test PRIVATE test_support GTest::gmock_main)
add_test(NAME absent COMMAND absent_test)

# All that ctest runs.
get_directory_property(unit_tests TESTS)
list(TRANSFORM unit_tests APPEND _test)
add_custom_target(unit_tests)
add_dependencies(unit_tests standin_test ${unit_tests})

add_subdirectory(fuzz)
