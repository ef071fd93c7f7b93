# The CPU's conformance suite alone, for scripts/arm-check. It needs no library that was built for
# Arm: HEADERS is a folder with fmt's, and HIGHWAY and GOOGLETEST are folders of sources.
cmake_minimum_required(VERSION 3.25)
project(spillway_arm LANGUAGES CXX)

set(root ${PROJECT_SOURCE_DIR}/../..)
set(SPILLWAY_WERROR ON)
include(${root}/cmake/options.cmake)

set(base byte_size machine_cores machine_files mapping thread_pool)
list(TRANSFORM base REPLACE ".+" "${root}/src/base/\\0.cpp")
set(suites devices entries matrices rounding rows sequences streams)
list(TRANSFORM suites REPLACE ".+" "${root}/tests/device/\\0_test.cpp")
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${root}/src/formats/*.cpp ${root}/src/device/cpu/*.cpp)

set(gtest ${GOOGLETEST}/googletest)
set(gmock ${GOOGLETEST}/googlemock)
add_library(libraries STATIC ${gtest}/src/gtest-all.cc ${gtest}/src/gtest_main.cc
            ${gmock}/src/gmock-all.cc ${HIGHWAY}/hwy/abort.cc ${HIGHWAY}/hwy/per_target.cc
            ${HIGHWAY}/hwy/targets.cc)
target_include_directories(libraries SYSTEM PUBLIC ${HIGHWAY} ${gtest} ${gtest}/include ${gmock}
                           ${gmock}/include ${HEADERS})

add_executable(conformance ${base} ${suites} ${kernels})
target_include_directories(conformance PRIVATE ${root}/src ${root}/tests)
target_compile_definitions(conformance PRIVATE FMT_HEADER_ONLY)
target_link_libraries(conformance PRIVATE libraries -static-libstdc++ -static-libgcc pthread)
