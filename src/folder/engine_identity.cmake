# Writes a header with the version and a digest of the engine's sources. It runs as a script in each
# build in which one of them has changed, since that is no reason to configure again.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH source_folder)
file(GLOB_RECURSE identifying_files
  ${source_folder}/*.cc ${source_folder}/*.h ${source_folder}/*.inc ${source_folder}/../include/*.h)
set(digests "")
foreach(file IN LISTS identifying_files)
  file(SHA256 ${file} own)
  string(APPEND digests ${own})
endforeach()
string(SHA256 digest "${digests}")
string(SUBSTRING ${digest} 0 16 digest)
file(CONFIGURE OUTPUT ${identity_header} CONTENT
  "#pragma once\ninline constexpr const char* kEngineIdentity = \"${PROJECT_VERSION}+${digest}\";\n")
