# Apache Arrow splits CSV. Loading it takes 40 MB of memory, which only a run that reads CSV should
# pay, so the one file that calls it is a module.
find_package(Arrow CONFIG REQUIRED)
set(csv_module src/batch/input/csv_module.cpp)
get_target_property(batch_sources spillway_batch SOURCES)
list(FILTER batch_sources EXCLUDE REGEX "/${csv_module}$")
set_target_properties(spillway_batch PROPERTIES SOURCES "${batch_sources}")

add_library(spillway_csv MODULE ${csv_module})
target_include_directories(spillway_csv PRIVATE src)
target_link_libraries(spillway_csv PRIVATE Arrow::arrow_shared)
add_dependencies(spillway_batch spillway_csv)
list(APPEND CMAKE_BUILD_RPATH ${PROJECT_BINARY_DIR})
