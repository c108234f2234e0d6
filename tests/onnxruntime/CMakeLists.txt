# A program written with Microsoft's C++ header, and linked against Microsoft's library.
# tests/python/test_drop_in_library.py makes its models, and runs it on that library and on ours.
set(microsoft ${PROJECT_SOURCE_DIR}/build/onnxruntime-cpp)
if(CMAKE_CROSSCOMPILING OR NOT EXISTS ${microsoft}/installed)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(onnxruntime_client_tests ${sources})
target_include_directories(onnxruntime_client_tests SYSTEM
  PRIVATE ${microsoft}/include/onnxruntime/core/session)
target_include_directories(onnxruntime_client_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(onnxruntime_client_tests
  PRIVATE GTest::gmock_main ${microsoft}/lib/libonnxruntime.so)
# That library comes with a newer C++ library than the linker may find.
target_link_options(onnxruntime_client_tests PRIVATE LINKER:--allow-shlib-undefined)
if(NOT CMAKE_CXX_FLAGS_DEBUG MATCHES "sanitize=address")
  target_link_options(onnxruntime_client_tests PRIVATE -fsanitize=leak)
endif()
target_precompile_headers(onnxruntime_client_tests PRIVATE <tests/onnxruntime/client.h>)
add_dependencies(onnxruntime_client_tests tiercel_onnxruntime)
