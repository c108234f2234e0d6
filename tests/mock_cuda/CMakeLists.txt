# The CUDA library's own sources over a mock of the CUDA runtime, cuBLASLt and cuDNN.
# TIERCEL_CUDA_LIBRARY=BUILD_FOLDER/lib/libtiercel_cuda_mock.so makes the engine load it.

file(GLOB mock_sources CONFIGURE_DEPENDS *.cc)
file(GLOB kernel_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cuda/kernels/*.cu)
add_library(tiercel_cuda_mock MODULE ${mock_sources} ${kernel_sources})
target_include_directories(tiercel_cuda_mock PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(tiercel_cuda_mock PRIVATE tiercel_cuda_host)
target_compile_options(tiercel_cuda_mock PRIVATE -O2)
target_link_options(tiercel_cuda_mock PRIVATE
  LINKER:-Bsymbolic,--as-needed
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# A GPU faults on an access that is not aligned to its size, so the mock does too.
set_source_files_properties(${kernel_sources} PROPERTIES
  LANGUAGE CXX
  COMPILE_OPTIONS "-include;mock_cuda/device_code.h;-O1;-fno-strict-aliasing;-Wno-unknown-pragmas;\
-fsanitize=alignment;-fsanitize-undefined-trap-on-error")
