# Names the command that installs what is missing, and enables C++ if there is a compiler.
function(ask_for_packages)
  list(JOIN ARGN " " packages)
  message(FATAL_ERROR "Tiercel's build needs more packages. On Debian or Ubuntu, run:\n"
                      "  sudo apt-get install ${packages}")
endfunction()

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  # Libraries cannot be looked for without one, so all are named. The next try looks again.
  unset(CMAKE_CXX_COMPILER CACHE)
  file(STRINGS ${PROJECT_SOURCE_DIR}/requirements/debian.txt packages)
  if(TIERCEL_BUILD_PYTHON)
    list(APPEND packages python3-dev)
  endif()
  ask_for_packages(${packages})
endif()
enable_language(CXX)
