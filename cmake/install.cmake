# `cmake --install` and the Debian package. A wheel has rules of its own, beside its targets.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(lib ${CMAKE_INSTALL_LIBDIR})
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tiercel_cli PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
set_target_properties(tiercel tiercel_picture PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(tiercel_dlr tiercel_onnxruntime PROPERTIES INSTALL_RPATH $ORIGIN/..)
set_target_properties(tiercel_picture PROPERTIES EXPORT_NAME picture)
set_target_properties(tiercel_dlr PROPERTIES EXPORT_NAME dlr)

install(TARGETS tiercel_cli)
install(TARGETS tiercel tiercel_picture EXPORT Tiercel INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tiercel TYPE INCLUDE)
# These bear other projects' names, and must not displace the originals unasked.
install(TARGETS tiercel_onnxruntime DESTINATION ${lib}/tiercel)
install(TARGETS tiercel_dlr EXPORT Tiercel DESTINATION ${lib}/tiercel
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tiercel/dlr)
install(DIRECTORY compat/dlr/include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tiercel/dlr)
if(TARGET tiercel_cuda)
  install(TARGETS tiercel_cuda DESTINATION ${lib})
endif()
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/tiercel RENAME copyright)

install(EXPORT Tiercel NAMESPACE tiercel:: FILE TiercelConfig.cmake DESTINATION ${lib}/cmake/Tiercel)
write_basic_package_version_file(TiercelConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/TiercelConfigVersion.cmake DESTINATION ${lib}/cmake/Tiercel)

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
function(install_pkg_config name description libraries)
  configure_file(cmake/tiercel.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${lib}/pkgconfig)
endfunction()
install_pkg_config(tiercel "An inference engine for ONNX models" "-ltiercel")
install_pkg_config(tiercel-picture "Tiercel, with pictures as inputs and outputs"
  "-ltiercel_picture -ltiercel")

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Tiercel project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "An inference engine for ONNX models")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The libraries, their C++ headers, and the tiercel command.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
if(TARGET tiercel_cuda)
  # NVIDIA's libraries belong to no package, and are needed only once a GPU is asked for.
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CUDAToolkit_LIBRARY_DIR})
endif()
set(CPACK_STRIP_FILES ON)
include(CPack)
