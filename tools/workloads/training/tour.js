function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
function Tree(key) { this.key = key; this.left = this.right = null; }
Tree.prototype.add = function (key) {
  var side = key < this.key ? "left" : "right";
  if (this[side]) this[side].add(key); else this[side] = new Tree(key);
};
var counts = {}, rows = [], tree = new Tree(2000), failures = 0;
for (var i = 0; i < 2500; i++) {
  var word = "w" + (i * 7919 % 4093).toString(16) + "." + ["a", "bc", "Def"][i % 3];
  var key = word.replace(/\d+/g, "#").toUpperCase();
  counts[key] = (counts[key] || 0) + Math.floor(Math.sqrt(i));
  tree.add(i * 7919 % 4093);
  rows.push({ id: i, parts: word.split("."), price: i / 8, code: encodeURIComponent(key) });
  try {
    if (i % 9 === 0) eval("(function (a) { switch (a % 2) { case 0: return null.x; default: return a + " + i + "; } })")(i);
  } catch (error) { failures++; }
}
var keys = Object.keys(counts).sort(function (a, b) { return counts[a] - counts[b] || (a < b ? -1 : 1); });
var total = JSON.parse(JSON.stringify(rows)).filter(function (row) { return row.id % 3; })
  .map(function (row) { return row.price + row.parts[0].indexOf("a"); }).reduce(function (a, b) { return a + b; });
if (!(total + fib(18) + keys.join().length + failures > 0)) throw new Error("no result");
