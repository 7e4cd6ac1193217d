-- Mark the tables that hold sentences or commands, so that styles.css can stack their cells on a phone.
local LONG_CELL = 36 -- characters: more than one line of a phone holds
local MOST_COLUMNS = 4 -- a wider table is a grid to compare across, and scrolls instead

local function has_long_cells(rows)
  for _, row in ipairs(rows) do
    for column, cell in ipairs(row.cells) do
      if column > 1 and #pandoc.utils.stringify(cell.contents) > LONG_CELL then return true end
    end
  end
  return false
end

function Table(table)
  local header = table.head.rows[1]
  local rows = table.bodies[1] and table.bodies[1].body or {}
  if not header or #table.colspecs > MOST_COLUMNS or not has_long_cells(rows) then return nil end
  for _, row in ipairs(rows) do
    for column, cell in ipairs(row.cells) do
      local name = header.cells[column] and pandoc.utils.stringify(header.cells[column].contents) or ""
      local first = cell.contents[1]
      if column > 1 and #row.cells > 2 and name ~= "" and first and first.t == "Plain" then
        first.content:insert(1, pandoc.Span(name .. ": ", { class = "row-field" }))
      end
    end
  end
  return pandoc.Div(table, { class = "stacked" })
end
