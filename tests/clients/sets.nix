# Attribute sets and strings, amid enough garbage for several collections.
let
  set = n: builtins.listToAttrs (builtins.genList (i: { name = toString i; value = i + n; }) 1000);
  sum = builtins.foldl' builtins.add 0;
in
sum (builtins.genList (n: sum (builtins.attrValues (set n))) 200)
