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
  diff.cc
  dlpack.cc
  interpreter.cc
  module.cc
  picture.cc
  plain_feed.cc
  profiler.cc
  text.cc
  values.cc)
target_link_libraries(tiercel_python PRIVATE tiercel::picture)
set_target_properties(tiercel_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY "${package_folder}")

# Links rather than copies, so that an edit to the Python files needs no build.
file(GLOB package_files CONFIGURE_DEPENDS tiercel/*.py tiercel/*.pyi tiercel/py.typed)
file(MAKE_DIRECTORY "${package_folder}")
foreach(file IN LISTS package_files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK "${file}" "${package_folder}/${name}" SYMBOLIC)
endforeach()

# pyproject.toml adds the Python files to the wheel.
if(SKBUILD)
  set_target_properties(tiercel_python PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS tiercel_python LIBRARY DESTINATION tiercel)
endif()
