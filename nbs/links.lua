-- nbdev's links assume that the site and the repository have addresses, and neither has one yet.
function Link(link)
  if link.target:find("^/blob/") then
    return {} -- a link to the source
  end
  link.target = link.target:gsub("^///", "/") -- Quarto wants one slash for its own root
  return link
end
