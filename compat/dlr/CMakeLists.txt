# libdlr: DLR's C API over the engine, and an executor for TVM's graphs. The engine does not export
# its helpers, so those that this needs are compiled in again.
file(GLOB_RECURSE dlr_sources CONFIGURE_DEPENDS *.cc)
set(base ${PROJECT_SOURCE_DIR}/src/base)
add_library(tiercel_dlr
  ${dlr_sources} ${base}/error.cc ${base}/file.cc ${base}/processor.cc ${base}/thread_pool.cc)
add_library(tiercel::dlr ALIAS tiercel_dlr)
# Nothing reads that macro, and without it a compiler cache serves shared and static builds alike.
set_target_properties(tiercel_dlr PROPERTIES OUTPUT_NAME dlr DEFINE_SYMBOL "")
target_include_directories(tiercel_dlr
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_include_directories(tiercel_dlr SYSTEM PUBLIC $<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}>)
target_link_libraries(tiercel_dlr
  PRIVATE tiercel fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
export_only(tiercel_dlr ${dlr_symbols})
# The time goes into the engine or into the model's own kernels.
target_compile_options(tiercel_dlr PRIVATE $<$<CONFIG:Release>:-O1>)
target_precompile_headers(tiercel_dlr PRIVATE <base/error.h> <tiercel/tensor.h> <filesystem>)

# A wheel's libraries are static ones, so its libdlr.so is made apart, with the engine inside.
if(SKBUILD)
  add_library(tiercel_dlr_shared SHARED $<TARGET_OBJECTS:tiercel_dlr>)
  target_link_libraries(tiercel_dlr_shared PRIVATE tiercel)
  target_link_options(tiercel_dlr_shared PRIVATE LINKER:--no-undefined)
  export_only(tiercel_dlr_shared ${dlr_symbols})
  set_target_properties(tiercel_dlr_shared PROPERTIES OUTPUT_NAME dlr INSTALL_RPATH $ORIGIN/..)
  install(TARGETS tiercel_dlr_shared LIBRARY DESTINATION tiercel/dlr)
endif()
