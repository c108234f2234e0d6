# Writes a header with the version and a digest of the headers that the engine shares with its CUDA
# library, by which each knows whether the other fits it.
function(write_build_identity header)
  file(GLOB_RECURSE shared_headers CONFIGURE_DEPENDS
    ${PROJECT_SOURCE_DIR}/include/*.h base/*.h ir/*.h ops/*.h tensor/*.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shared_headers})
  set(digest "")
  foreach(file IN LISTS shared_headers)
    file(SHA256 ${file} own)
    string(SHA256 digest "${digest}${own}")
  endforeach()
  string(SUBSTRING ${digest} 0 12 digest)
  file(CONFIGURE OUTPUT ${header} CONTENT
    "#pragma once\ninline constexpr const char* kBuildIdentity = \"${PROJECT_VERSION}+${digest}\";\n")
endfunction()
