# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Sets ASSETS to a source file that holds the report page's style sheet and scripts.

find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js DOC "Chart.js 3 or later")
find_file(CHART_JS_LICENSE copyright PATHS /usr/share/doc/libjs-chart.js NO_DEFAULT_PATH
          DOC "Its licence")
if(NOT CHART_JS)
  message(WARNING "The pages of krpingctl report will have tables but no plots. "
                  "Install libjs-chart.js, or set CHART_JS and CHART_JS_LICENSE.")
endif()

function(read_asset name path)
  if(path)
    file(READ ${path} text)
    set(${name} "${text}" PARENT_SCOPE)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  endif()
endfunction()

read_asset(STYLE ${CMAKE_CURRENT_LIST_DIR}/page.css)
read_asset(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/plots.js)
read_asset(LIBRARY ${CHART_JS})
read_asset(LICENSE ${CHART_JS_LICENSE})

set(ASSETS ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/assets.cpp)
configure_file(${CMAKE_CURRENT_LIST_DIR}/assets.cpp.in ${ASSETS} @ONLY)
