# Decides whether the CUDA library is built, sets has_cuda, and if so enables the language.

set(CUDNN_ROOT "$ENV{CUDNN_ROOT}" CACHE PATH "Where cuDNN's include and lib are, if not with CUDA's")

# Sets `obstacle` to what is missing, if anything is.
macro(find_cuda_parts)
  find_package(CUDAToolkit QUIET)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h
    HINTS ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
  find_library(CUDNN_LIBRARY libcudnn.so.9
    HINTS ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib)
  if(NOT CUDAToolkit_NVCC_EXECUTABLE)
    set(obstacle "nvcc was not found")
  elseif(NOT CUDAToolkit_FOUND)
    set(obstacle "CUDA's headers and runtime were not found with ${CUDAToolkit_NVCC_EXECUTABLE}")
  elseif(CUDAToolkit_VERSION VERSION_LESS 13)
    set(obstacle "expected CUDA 13 or later, found ${CUDAToolkit_VERSION}")
  elseif(NOT TARGET CUDA::cublasLt)
    set(obstacle "cuBLASLt was not found")
  elseif(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
    set(obstacle "cuDNN 9 was not found. Set CUDNN_ROOT to the folder with its include and lib, \
such as nvidia/cudnn after `pip install nvidia-cudnn-cu13`")
  endif()
endmacro()

set(has_cuda OFF)
if(NOT TIERCEL_BUILD_CUDA)
  return()
endif()

set(obstacle "")
find_cuda_parts()
if(obstacle)
  if(NOT TIERCEL_BUILD_CUDA STREQUAL "AUTO")
    set(severity FATAL_ERROR)
  elseif(CUDAToolkit_NVCC_EXECUTABLE)
    set(severity WARNING)
  else()
    set(severity STATUS)
  endif()
  # Another toolkit may be put on PATH before the next try.
  get_cmake_property(remembered CACHE_VARIABLES)
  list(FILTER remembered INCLUDE REGEX "^CUDA(Toolkit)?_.*(_DIR|_EXECUTABLE|_LIBRARY|CUDART)$")
  foreach(name IN LISTS remembered)
    unset(${name} CACHE)
  endforeach()
  message(${severity} "The CUDA library cannot be built: ${obstacle}. "
    "scripts/install_cuda.sh fetches all that it needs; TIERCEL_BUILD_CUDA=OFF does without it.")
  return()
endif()

set(has_cuda ON)
set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "The CUDA compiler")
# Turing, Ampere and Ada, and Hopper. The driver compiles the last for newer GPUs.
set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "The GPUs to compile for")
enable_language(CUDA)
# Debian 12's CMake is older than nvcc's support of C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
