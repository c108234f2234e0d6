# libonnxruntime: ONNX Runtime's C interface over the engine's public API. It holds the engine too,
# so that it takes the place of Microsoft's library as one file.
file(GLOB ort_sources CONFIGURE_DEPENDS *.cc)
add_library(tiercel_onnxruntime SHARED ${ort_sources})
target_link_libraries(tiercel_onnxruntime PRIVATE tiercel_engine)
set_target_properties(tiercel_onnxruntime PROPERTIES
  OUTPUT_NAME onnxruntime SOVERSION 1 DEFINE_SYMBOL "")
# The time goes into the engine.
target_compile_options(tiercel_onnxruntime PRIVATE $<$<CONFIG:Release>:-O1>)
target_precompile_headers(tiercel_onnxruntime PRIVATE <algorithm> <fmt/core.h> <tiercel/binding.h>)

# A client starts only if the library has a version node for the very release that it was linked
# against. So there is an empty one for each, well into the future, and our functions are in none.
# Some clients also refuse a library that names an earlier release than their own.
set(last_minor 63)
set(nodes "TIERCEL { local: _Z*; };\n")
foreach(minor RANGE 17 ${last_minor})
  foreach(patch RANGE 9)
    string(APPEND nodes "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
set(script ${CMAKE_CURRENT_BINARY_DIR}/versions.map)
file(CONFIGURE OUTPUT ${script} CONTENT "${nodes}")
set_property(TARGET tiercel_onnxruntime PROPERTY LINK_DEPENDS ${script})
# It stays loaded, since a thread of RunAsync may still be on its way out after the last callback.
target_link_options(tiercel_onnxruntime PRIVATE LINKER:--version-script=${script} LINKER:-z,nodelete)
set_property(SOURCE table.cc PROPERTY COMPILE_DEFINITIONS
  CLAIMED_RELEASE="1.${last_minor}.0" TIERCEL_VERSION="${PROJECT_VERSION}")
