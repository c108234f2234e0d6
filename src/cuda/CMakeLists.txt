# The CUDA back end, which the engine loads when a GPU is first named.

# The engine does not export its insides, so the library takes a copy of those that it calls.
add_library(tiercel_engine_archive STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:tiercel_engine>)
target_link_libraries(tiercel_engine_archive PUBLIC ${engine_libraries})

add_library(tiercel_cuda_headers INTERFACE)
target_include_directories(tiercel_cuda_headers
  INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(tiercel_cuda_headers SYSTEM
  INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})

# All but the kernels. The mock GPU of the tests links these very objects.
file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS *.cc)
add_library(tiercel_cuda_host OBJECT ${host_sources})
target_link_libraries(tiercel_cuda_host PUBLIC tiercel_cuda_headers tiercel_engine_archive)
target_precompile_headers(tiercel_cuda_host PRIVATE <cuda/lowering.h>)
# It runs once for a node or a shape, and a replayed run skips most of it.
target_compile_options(tiercel_cuda_host PRIVATE $<$<CONFIG:Release>:-O1>)
set_property(SOURCE library.cc
  PROPERTY INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/src/generated)

file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cu)
add_library(tiercel_cuda MODULE ${kernel_sources})
set_target_properties(tiercel_cuda PROPERTIES
  CUDA_STANDARD 20
  CUDA_RUNTIME_LIBRARY Static
  CUDA_VISIBILITY_PRESET hidden
  # Tools such as clang-tidy read the kernels through the mock's command lines, not nvcc's.
  EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(tiercel_cuda PRIVATE --expt-relaxed-constexpr)
target_link_libraries(tiercel_cuda PRIVATE tiercel_cuda_host CUDA::cublasLt ${CUDNN_LIBRARY})
target_link_options(tiercel_cuda PRIVATE
  LINKER:--no-undefined,--gc-sections,--as-needed
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# cuBLASLt and cuDNN are looked for where they were at the build, and once installed, first in
# NVIDIA's Python packages.
cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_folder)
set(nvidia_folders ${CUDAToolkit_LIBRARY_DIR} ${cudnn_folder})
set_property(TARGET tiercel_cuda APPEND PROPERTY BUILD_RPATH ${nvidia_folders})
if(SKBUILD)
  set_property(TARGET tiercel_cuda
    PROPERTY INSTALL_RPATH $ORIGIN/../nvidia/cu13/lib $ORIGIN/../nvidia/cudnn/lib ${nvidia_folders})
  install(TARGETS tiercel_cuda LIBRARY DESTINATION tiercel)
endif()
