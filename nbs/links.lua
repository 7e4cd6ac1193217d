-- nbdev links a name to ///folder/page.html when the site has no address yet. Quarto wants one slash for its own root.
function Link(link)
  link.target = link.target:gsub("^///", "/")
  return link
end
