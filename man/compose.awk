# Turns a page in man/ into the Markdown that lowdown typesets. A line `@include FILE` brings in a
# page of docs/, or a header as code, so that no fact is written twice. `root` is the source's top.

# A terminal cannot follow a link, so name the installed page that it leads to.
function unlink(text,    done, label, target) {
    while (match(text, /\[(`[^`]*`|[^]`[])+\]\([^)]+\)/)) {
        done = done substr(text, 1, RSTART - 1)
        label = target = substr(text, RSTART + 1, RLENGTH - 2)
        text = substr(text, RSTART + RLENGTH)
        sub(/\]\([^)]*$/, "", label)
        sub(/.*\]\(/, "", target)
        sub(/#.*/, "", target)
        sub(/.*\//, "", target)
        done = done label (target ~ /^[a-z-]+\.md$/ && target != label ? " (*" target "*)" : "")
    }
    return done text
}

function split_row(row, cells,    count, i) {
    gsub(/\\\|/, "\001", row)
    count = split(substr(row, 2), cells, "|") - 1
    for (i = 1; i <= count; i++) {
        gsub(/^ +| +$/, "", cells[i])
        gsub(/\001/, "|", cells[i])
    }
    return count
}

# Tables of sentences do not fit a terminal, so each row becomes a term and its description.
function print_row(row,    cells, count, i, text) {
    if (++rows == 1) {
        count = split_row(row, titles)
        print "*" titles[1] (count == 2 && titles[2] != "" ? " / " titles[2] : "") "*:\n"
    } else if (rows > 2) {
        count = split_row(row, cells)
        for (i = 2; i <= count; i++) {
            if (cells[i] != "")
                text = text (text != "" ? "  \n    " : "") \
                    (count > 2 && titles[i] != "" ? titles[i] ": " : "") cells[i]
        }
        print cells[1] (text != "" ? "\n: " text : "") "\n"
    }
}

function print_line(line) {
    if (line ~ /^ *```/)
        in_code = !in_code
    if (!in_code && line ~ /^\|/)
        return print_row(unlink(line))
    rows = 0
    if (in_code)
        print line
    else if (line !~ /^# /)
        print unlink(line)
}

function include(path,    line, status) {
    in_code = path ~ /\.h$/
    while ((status = getline line < path) > 0)
        if (path ~ /\.h$/)
            print "    " line
        else
            print_line(line)
    if (status < 0) {
        print "cannot read " path > "/dev/stderr"
        exit 1
    }
}

$1 == "@include" {
    include(root "/" $2)
    next
}

{
    gsub(/@docdir@/, docdir)
    print
}
