# Our descriptors against the real cuDNN, which can plan for a GPU that it is only told about.

add_executable(cudnn_tests real_library_test.cc
  "$<FILTER:$<TARGET_OBJECTS:tiercel_cuda_host>,INCLUDE,/cudnn/(conv_graph|descriptor|installation|plan)[.]>")
target_link_libraries(cudnn_tests
  PRIVATE tiercel_cuda_headers tiercel_engine_archive ${CUDNN_LIBRARY} GTest::gmock_main)
target_link_options(cudnn_tests
  PRIVATE LINKER:--wrap=cudnnBackendSetAttribute,--wrap=cudnnSetStream,--wrap=cudnnBackendExecute)
add_test(NAME RealCudnn COMMAND cudnn_tests)
