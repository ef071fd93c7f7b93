# The sources whose branches guide a fuzzer. Counting those of a kernel would only slow its tests.
set(parsers api/ base/json base/saved_json batch/ chat/ checkpoint/ engine/prefix_cache/state_file experts/usage_file models/config
            models/families/ models/weights server/ text/)
list(JOIN parsers "|" parsers)

# Builds src/<name>/ as the library spillway::<name>. The rest goes to target_link_libraries.
function(spillway_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/src/device/cuda/[^.]*\\.cpp$")  # see cuda.cmake
  add_library(spillway_${name} STATIC ${sources})
  add_library(spillway::${name} ALIAS spillway_${name})
  target_include_directories(spillway_${name} PUBLIC src)
  target_link_libraries(spillway_${name} ${ARGN})
  if(fuzzing)
    list(FILTER sources INCLUDE REGEX "/src/(${parsers})")
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
  endif()
endfunction()
