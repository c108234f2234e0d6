# The engine's objects, which the library and the tests of its insides both link.
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS
  api/*.cc base/*.cc compile/*.cc cpu/*.cc folder/*.cc ir/*.cc microkernels/*.cc onnx/*.cc ops/*.cc
  passes/*.cc profile/*.cc runtime/*.cc tensor/*.cc)
set(engine_libraries
  fmt::fmt hwy::hwy nlohmann_json::nlohmann_json PkgConfig::Re2 PkgConfig::Utf8proc Threads::Threads
  ${CMAKE_DL_LIBS})
add_library(tiercel_engine OBJECT ${engine_sources})
target_include_directories(tiercel_engine
  PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(tiercel_engine SYSTEM PUBLIC ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(tiercel_engine PUBLIC ${engine_libraries})
# A product and a sum that the compiler fuses in one loop but not in its remainder would make a
# result depend on how the work is split between threads.
target_compile_options(tiercel_engine PRIVATE -ffp-contract=off)
# Clamps and roots vectorise only if they need not trap or set errno. No result changes.
target_compile_options(tiercel_engine PRIVATE -fno-trapping-math -fno-math-errno)
# A path in angle brackets stays relative, so a compiler cache serves every checkout.
target_precompile_headers(tiercel_engine PRIVATE <cmath> <numeric> <unordered_map> <ops/op_def.h>)
target_compile_definitions(tiercel_engine PRIVATE TIERCEL_VERSION="${PROJECT_VERSION}")

include(profile/page/embed.cmake)
embed_profile_page(${CMAKE_CURRENT_BINARY_DIR}/generated/profile_page.inc)
set_property(SOURCE profile/json_reports.cc
  PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated)

include(build_identity.cmake)
write_build_identity(${CMAKE_CURRENT_BINARY_DIR}/generated/build_identity.h)
set_property(SOURCE tensor/gpu_library.cc
  PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated)

set(identity_header ${CMAKE_CURRENT_BINARY_DIR}/generated/engine_identity.h)
include(folder/engine_identity.cmake)
add_custom_command(OUTPUT ${identity_header}.stamp BYPRODUCTS ${identity_header}
  COMMAND ${CMAKE_COMMAND} -Didentity_header=${identity_header} -DPROJECT_VERSION=${PROJECT_VERSION}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/folder/engine_identity.cmake
  COMMAND ${CMAKE_COMMAND} -E touch ${identity_header}.stamp
  DEPENDS ${identifying_files} VERBATIM)
target_sources(tiercel_engine PRIVATE ${identity_header}.stamp)
set_property(SOURCE folder/digest.cc
  PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated ${XXHASH_INCLUDE_DIR})

file(GLOB loop_sources CONFIGURE_DEPENDS microkernels/*.cc)
set_property(SOURCE ${loop_sources} PROPERTY SKIP_PRECOMPILE_HEADERS ON)

# The files with loops that the compiler should vectorise.
set_property(
  SOURCE ${loop_sources} ops/arg_extreme.cc ops/attention_blocks.cc
         ops/batch_norm.cc ops/binary.cc ops/bitwise.cc ops/causal_conv.cc ops/cumulative.cc
         ops/dense_math.cc ops/elementwise.cc ops/fold_axes.cc ops/linear_attention.cc
         ops/matmul.cc ops/matrices.cc ops/ml/features.cc ops/ml/svm_machine.cc
         ops/quantized/integer_loops.cc ops/quantized/integer_output.cc
         ops/quantized/integer_weights.cc ops/quantized/quantize.cc ops/recurrent_steps.cc
         ops/resize.cc ops/rotary_embedding.cc ops/standardize.cc ops/unary.cc tensor/convert.cc
  PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-ftree-vectorize>)

# Code that runs once for a node or a report is built for a quick compile.
file(GLOB cold_sources CONFIGURE_DEPENDS
  api/compile.cc api/diff.cc api/diff_model.cc api/summary.cc folder/*_writer.cc folder/manifest.cc
  folder/staged_folder.cc onnx/expand/*.cc profile/*_report*.cc)
set_property(SOURCE ${cold_sources} PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

# GCC otherwise moves each multiply-add down to its use, and then runs out of registers.
set_property(SOURCE ${loop_sources}
  APPEND PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-tree-ter>)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Highway marks its NEON functions with +crypto, and GCC inlines them only into code that is
  # marked too, which its own implicit constructors are not. No such instruction is emitted.
  # Scheduling ahead of register allocation is on by default here, and spills the sums of a tile.
  set_property(SOURCE ${loop_sources}
    APPEND PROPERTY COMPILE_OPTIONS -march=armv8-a+crypto -fno-schedule-insns)
endif()

# An activation is one long chain of operations, so those of several vectors must be interleaved.
set_property(SOURCE microkernels/elementwise.cc microkernels/rescale.cc
  APPEND PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fschedule-insns>)

add_library(tiercel $<TARGET_OBJECTS:tiercel_engine>)
add_library(tiercel::tiercel ALIAS tiercel)
target_include_directories(tiercel PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tiercel PRIVATE ${engine_libraries})
target_compile_features(tiercel PUBLIC cxx_std_20)
export_only(tiercel ${tiercel_symbols})

# Pictures are a library of their own, so that only those who want them link the codecs. The
# engine does not export its helpers, so the two that this needs are compiled in again.
file(GLOB picture_sources CONFIGURE_DEPENDS image/*.cc)
add_library(tiercel_picture ${picture_sources} base/error.cc base/file.cc)
add_library(tiercel::picture ALIAS tiercel_picture)
# Nothing reads that macro, and without it a compiler cache serves shared and static builds alike.
set_target_properties(tiercel_picture PROPERTIES DEFINE_SYMBOL "")
target_include_directories(tiercel_picture PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tiercel_picture PUBLIC tiercel PRIVATE fmt::fmt hwy::hwy JPEG::JPEG PNG::PNG)
export_only(tiercel_picture ${tiercel_symbols})
# Gray is truncated, so a fused multiply-add would change it by a whole level.
target_compile_options(tiercel_picture PRIVATE -ffp-contract=off)
target_precompile_headers(tiercel_picture PRIVATE <tiercel/picture.h> <base/error.h>)
set_property(SOURCE image/pixel_kernels.cc PROPERTY SKIP_PRECOMPILE_HEADERS ON)

# Sources that were written for one release build against every later one, but structs of options
# may grow. So a binary asks for the library of its own minor version.
set_target_properties(tiercel tiercel_picture PROPERTIES
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

if(has_cuda)
  add_subdirectory(cuda)
endif()
