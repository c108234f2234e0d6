# The Python package. PYTHONPATH=BUILD_FOLDER/python imports it without installing it.

execute_process(
  COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package_folder "${CMAKE_BINARY_DIR}/python/tiercel")

nanobind_add_module(tiercel_python NB_SUPPRESS_WARNINGS
  arrays.cc
  binding.cc
  compile.cc
  diff.cc
  dlpack.cc
  dlr.cc
  interpreter.cc
  module.cc
  picture.cc
  plain_feed.cc
  profiler.cc
  text.cc
  values.cc)
target_link_libraries(tiercel_python PRIVATE tiercel::dlr tiercel::picture)
export_only(tiercel_python PyInit__core)
set_target_properties(tiercel_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY "${package_folder}")

# Links rather than copies, so that an edit to the Python files needs no build.
file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tiercel
  tiercel/*.py tiercel/*.pyi tiercel/py.typed)
foreach(name IN LISTS package_files)
  cmake_path(GET name PARENT_PATH subpackage)
  file(MAKE_DIRECTORY "${package_folder}/${subpackage}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/tiercel/${name}" "${package_folder}/${name}" SYMBOLIC)
endforeach()

# Packages such as onnxruntime-genai look for the C library where Microsoft's package has it.
set(capi _drop_in/onnxruntime/capi)
add_dependencies(tiercel_python tiercel_onnxruntime)
file(CREATE_LINK "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libonnxruntime.so.1"
  "${package_folder}/${capi}/libonnxruntime.so.1" SYMBOLIC)

# pyproject.toml adds the Python files to the wheel.
if(SKBUILD)
  set_target_properties(tiercel_python PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS tiercel_python LIBRARY DESTINATION tiercel)
  set_target_properties(tiercel_onnxruntime PROPERTIES INSTALL_RPATH $ORIGIN/../../..)
  install(TARGETS tiercel_onnxruntime LIBRARY DESTINATION tiercel/${capi} NAMELINK_SKIP)
endif()
