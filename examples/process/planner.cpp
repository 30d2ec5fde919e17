// A planner in another process, for the ground. docs/protocol.md describes the lines.
//   g++ -O2 -o planner examples/process/planner.cpp
//   trajsim evaluate court --agent cmd:./planner --predictor none --set gain=2,4
#include <algorithm>
#include <cmath>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

struct Body { double radius = 0, x = 0, y = 0, vx = 0, vy = 0; };

int main() {
  double gain = 4, wanted_x = 0, wanted_y = 0;
  Body robot;
  std::vector<Body> others;
  std::cout.precision(17);

  for (std::string line, word; std::getline(std::cin, line);) {
    std::istringstream in(line);
    in >> word;
    if (word == "set") {
      if (in >> word && word == "gain" && in >> gain) continue;
      std::cout << "error the only parameter is gain, a number" << std::endl;
      return 1;
    } else if (word == "radius") {
      in >> robot.radius;
    } else if (word == "start") {
      std::cout << "trajsim 1" << std::endl;
    } else if (word == "robot") {
      in >> robot.x >> robot.y >> robot.vx >> robot.vy;
    } else if (word == "route_velocity") {
      in >> wanted_x >> wanted_y;
    } else if (word == "other") {
      Body other;
      in >> word >> word >> other.radius >> other.x >> other.y >> other.vx >> other.vy;
      others.push_back(other);
    } else if (word == "act") {
      // Follow the route, and push away from where each other will be when it is nearest.
      double x = 1.3 * wanted_x, y = 1.3 * wanted_y;
      for (const Body& other : others) {
        double dx = other.x - robot.x, dy = other.y - robot.y;
        double ux = other.vx - robot.vx, uy = other.vy - robot.vy;
        double when = std::clamp(-(dx * ux + dy * uy) / (ux * ux + uy * uy + 1e-9), 0.0, 1.5);
        dx += when * ux, dy += when * uy;
        double apart = std::sqrt(dx * dx + dy * dy) + 1e-9;
        double push = gain * std::max(other.radius + robot.radius + 0.6 - apart, 0.0) / apart;
        x -= push * dx, y -= push * dy;
        if (push > 0) std::cout << "disc red " << robot.x + dx << ' ' << robot.y + dy << " 0.3\n";
      }
      others.clear();
      std::cout << "log speed " << std::sqrt(x * x + y * y) << '\n';
      std::cout << "velocity " << x << ' ' << y << std::endl;  // `endl` flushes
    }
  }
}
