#include "errors/report.hpp"
