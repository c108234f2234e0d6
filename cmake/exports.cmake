# Hidden visibility does not reach the standard library's templates, which a library would export
# and so put in the place of the host's. This lets only the symbols that match the patterns out.
function(export_only target)
  get_target_property(kind ${target} TYPE)
  if(kind STREQUAL STATIC_LIBRARY)
    return()
  endif()
  list(JOIN ARGN "; " patterns)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${patterns}; local: *; };\n")
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
endfunction()

# The functions of the namespace, and its classes' tables and type information.
set(tiercel_symbols _ZN7tiercel* _ZNK7tiercel* _ZT[ISV]N7tiercel*)
set(dlr_symbols *DLR*)
