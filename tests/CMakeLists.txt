find_package(GTest REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC spillway::formats GTest::gmock)

# Each layer's tests link only that layer, so a call to a layer above it fails to link.
foreach(layer base formats text checkpoint device state experts models engine chat bench cli)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*_test.cpp)
  if(sources)
    add_executable(${layer}_test ${sources})
    target_link_libraries(${layer}_test PRIVATE spillway::${layer} test_support GTest::gmock_main)
    add_test(NAME ${layer} COMMAND ${layer}_test)
  endif()

  # A probe is a small program through which pytest compares a layer with a Python reference.
  file(GLOB probes CONFIGURE_DEPENDS ${layer}/*_probe.cpp)
  foreach(probe ${probes})
    cmake_path(GET probe STEM name)
    add_executable(${name} ${probe})
    target_link_libraries(${name} PRIVATE spillway::${layer})
  endforeach()
endforeach()
