// Gets hot enough for every tier of V8.
function buildTree(depth) {
  return depth === 0 ? null : { left: buildTree(depth - 1), right: buildTree(depth - 1) };
}
function countNodes(tree) {
  return tree === null ? 0 : 1 + countNodes(tree.left) + countNodes(tree.right);
}
let nodes = 0;
for (let round = 0; round < 100; round++) nodes += countNodes(buildTree(14));
console.log(nodes);
