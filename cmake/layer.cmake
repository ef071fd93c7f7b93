# Builds src/<name>/ as the library spillway::<name>. The rest goes to target_link_libraries.
function(spillway_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/src/device/cuda/[^.]*\\.cpp$")  # see cuda.cmake
  add_library(spillway_${name} STATIC ${sources})
  add_library(spillway::${name} ALIAS spillway_${name})
  target_include_directories(spillway_${name} PUBLIC src)
  target_link_libraries(spillway_${name} ${ARGN})
endfunction()
