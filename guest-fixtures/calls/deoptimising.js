// A loop that is optimised while it runs, and loses that code each time it meets a new shape of object.
function read(point) {
  return point.x + 1;
}
function sum(point) {
  return read(point) + read(point);
}
function afterwards(total) {
  for (let i = 0; i < 200000; i++) total = (total * 31 + i) % 65521;
  return total;
}
const shapes = [{ x: 1 }, { y: 0, x: 2 }, { z: 0, x: 2.5 }, { w: 0, x: 4 }];
let total = 0;
for (let i = 0; i < 2000000; i++) total += sum(shapes[Math.floor(i / 500000)]);
console.log(afterwards(total));
