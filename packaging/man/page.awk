# Turns a page of docs/ into Markdown that reads well as a man page. Tables are too wide for a terminal, so each
# row becomes a term and its description. Variables: name, summary, synopsis, see.
function section(title) { print "# " toupper(title) }

{
  # Links to other pages become their file's name, and links within the page their text.
  while (match($0, /\[[^]]*\]\([^)]*\)/)) {
    split(substr($0, RSTART + 1, RLENGTH - 2), link, /\]\(/)
    sub(/#.*/, "", link[2])
    text = link[2] == "" || link[1] == link[2] ? link[1] : link[1] " (" link[2] ")"
    $0 = substr($0, 1, RSTART - 1) text substr($0, RSTART + RLENGTH)
  }
}

NR == 1 {
  section("Name"); print "\n" name " - " summary "\n"
  section("Synopsis"); print "\n" synopsis "\n"
  section("Description")
  next
}
/^## / { section(substr($0, 4)); next }
/^### / { print substr($0, 2); next }
/^\|---/ { next }

/^\|/ {
  columns = split($0, cell, / *\| */) - 1
  if (!in_table++) {
    for (i = 2; i <= columns; i++) heading[i] = cell[i]
    next
  }
  text = cell[columns]
  for (i = columns - 1; i > 2; i--) {
    if (cell[i] == "") continue
    note = cell[i] ~ /^required/ ? cell[i] : heading[i] ": " cell[i]
    text = text (text == "" ? "" : " ") "[" note "]"
  }
  print cell[2] "\n: " text "\n"
  next
}

{ in_table = 0; print }

END { print ""; section("See also"); print "\n" see }
